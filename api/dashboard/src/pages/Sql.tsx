// A small console over /sql. The query lives in the address, and runs only when asked.

import { useEffect, useState } from "preact/hooks";
import { downloadCsv } from "../csv";
import { adjust, useView } from "../data/view";
import { count, NONE, plural } from "../format";
import { Problem } from "../parts/layout";
import { Table } from "../parts/Table";

type Cell = string | number | boolean | null | object;
type Result = { meta: { name: string; type: string }[]; data: Cell[][] };

const ROWS_SHOWN = 500;
const EXAMPLE = `SELECT run, lag, sum(kl_sum) / sum(compared_tokens) AS kl
FROM trained
GROUP BY run, lag
ORDER BY run, lag`;

const plain = (cell: Cell) =>
  typeof cell === "object" ? (cell === null ? undefined : JSON.stringify(cell)) : cell;

async function ask(sql: string): Promise<Result> {
  const reply = await fetch("/sql?default_format=JSONCompact", { method: "POST", body: sql });
  const text = await reply.text();
  if (!reply.ok) throw new Error(text.startsWith("{") ? JSON.parse(text).detail : text);
  if (reply.headers.get("X-ClickHouse-Format") !== "JSONCompact") throw new Error("Leave out FORMAT here.");
  return JSON.parse(text);
}

export function Sql() {
  const [sql, setSql] = useState(useView().get("q") ?? EXAMPLE);
  const [state, setState] = useState<{ result?: Result; error?: string; busy?: boolean }>({});
  const { result, error, busy } = state;
  useEffect(() => {
    document.title = "SQL · Rollscope";
  }, []);
  function run() {
    adjust({ q: sql });
    setState({ busy: true });
    ask(sql).then(
      (found) => setState({ result: found }),
      (problem) => setState({ error: problem.message }),
    );
  }
  const columns = (result?.meta ?? []).map(({ name, type }, index) => ({
    title: name,
    text: !/Int|Float|Decimal/.test(type),
    cell: (row: Cell[]) => String(plain(row[index] ?? null) ?? NONE),
  }));
  const save = () =>
    downloadCsv("query", [
      columns.map(({ title }) => title),
      ...(result?.data ?? []).map((row) => row.map(plain)),
    ]);
  return (
    <div class="section sql">
      <h1>SQL</h1>
      <p class="muted">
        Read-only ClickHouse SQL. <code>SHOW TABLES</code> lists the views, and <code>DESCRIBE trained</code>{" "}
        explains one.
      </p>
      <textarea
        aria-label="Query"
        rows={8}
        spellcheck={false}
        value={sql}
        onInput={(event) => setSql(event.currentTarget.value)}
        onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run()}
      />
      <div class="controls">
        <button type="button" class="active" onClick={run} disabled={busy} title="Ctrl+Enter">
          {busy ? "Running…" : "Run"}
        </button>
        {result && (
          <>
            <button type="button" onClick={save}>
              Download CSV
            </button>
            <span class="muted">
              {plural(result.data.length, "row")}
              {result.data.length > ROWS_SHOWN && `, of which ${count(ROWS_SHOWN)} are shown`}
            </span>
          </>
        )}
      </div>
      <Problem error={error} />
      {result && (
        <div class="card panel">
          <Table label="Result" columns={columns} rows={result.data.slice(0, ROWS_SHOWN)} />
        </div>
      )}
    </div>
  );
}
