"""Explain predictions by the contributions of sources and features."""
