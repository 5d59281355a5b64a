"""Drivers for the XY stages that carry a mask plate."""
