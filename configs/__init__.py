"""Instrument descriptions in TOML, shipped with the package."""
