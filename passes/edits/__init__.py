"""Changes to a model's inputs and outputs. Each is recorded, so that verification can make it too."""
