"""`probe`: describes a runtime by running small models on it."""
