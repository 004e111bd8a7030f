"""SASL and TLS settings for Kafka, in one file that every client reads. The keys are librdkafka's."""

import os
from pathlib import Path

VARIABLE = "ROLLSCOPE_KAFKA_CONFIG"

_CHOICES = {
    "security.protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl.mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
    "ssl.endpoint.identification.algorithm": ("https", "none"),
}
_FILES = ("ssl.ca.location", "ssl.certificate.location", "ssl.key.location")
KEYS = (*_CHOICES, "sasl.username", "sasl.password", *_FILES, "ssl.key.password")
"""Those that both Kafka clients can honour. Any other would hold for producers and not for processors."""


def read_security(file: str | None) -> dict[str, str]:
    """Raises ValueError. No message holds a value from the file, as any might be a password."""
    if not (file := file or os.environ.get(VARIABLE)):
        return {}
    try:
        lines = Path(file).read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise ValueError(f"cannot read the Kafka settings in {file}: {type(error).__name__}") from None
    settings = {}
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        key, _, value = (part.strip() for part in line.partition("="))
        key = key.replace("sasl.mechanisms", "sasl.mechanism")
        if key not in KEYS:
            raise ValueError(f"{file}, line {number}: write KEY=VALUE, with one of {', '.join(KEYS)}")
        if key in _CHOICES:
            value = next((choice for choice in _CHOICES[key] if choice.lower() == value.lower()), "")
            if not value:
                raise ValueError(f"{file}, line {number}: {key} must be one of {', '.join(_CHOICES[key])}")
        if key in _FILES and not os.access(value, os.R_OK):
            raise ValueError(f"{file}, line {number}: the file that {key} names cannot be read")
        settings[key] = value
    protocol = settings.get("security.protocol", "PLAINTEXT")
    if ("SASL" in protocol) != ({"sasl.username", "sasl.password"} <= set(settings)):
        raise ValueError(f"{file}: sasl.username and sasl.password go together with a SASL security.protocol")
    if "SSL" not in protocol and any(key.startswith("ssl.") for key in settings):
        raise ValueError(f"{file}: the ssl settings need security.protocol to be SSL or SASL_SSL")
    return {"sasl.mechanism": "PLAIN", **settings} if "SASL" in protocol else settings
