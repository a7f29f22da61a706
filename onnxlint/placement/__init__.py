"""Rewrite a model so that a provider takes more of it, in fewer partitions."""
