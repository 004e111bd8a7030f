"""Every text format, the more particular ones first. The first to claim a file reads it."""

from rollscope.producers.importers.events_file import EventsFile
from rollscope.producers.importers.json_lines import JsonLines
from rollscope.producers.importers.json_list import JsonList, TrainerState
from rollscope.producers.importers.openrlhf_console import OpenRlhfConsole
from rollscope.producers.importers.records import Reader
from rollscope.producers.importers.slime_console import SlimeConsole
from rollscope.producers.importers.table import Table
from rollscope.producers.importers.verl_console import VerlConsole
from rollscope.producers.importers.verl_jsonl import VerlJsonl
from rollscope.producers.importers.verl_rollouts import VerlRollouts
from rollscope.producers.importers.wandb_csv import WandbCsv

FORMATS: tuple[type[Reader], ...] = (
    EventsFile,
    TrainerState,
    JsonList,
    VerlRollouts,
    VerlConsole,
    OpenRlhfConsole,
    SlimeConsole,
    VerlJsonl,
    JsonLines,
    WandbCsv,
    Table,
)
