"""Readers of the libraries whose fitted objects the client takes. The service uses them for files too."""
