"""Analysts' SQL: read-only, limited, and confined to the views."""
