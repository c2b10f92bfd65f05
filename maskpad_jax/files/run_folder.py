"""The names of the files in a run folder."""

CHECKPOINTS = "checkpoints"
CONFIG = "config.json"
FACES = "faces.html"
HISTORY = "history.csv"
METRICS = "metrics.json"
MODEL = "model.safetensors"
REPORT = "report.html"
SCORES = {"dev": "scores/dev.csv", "test": "scores/test.csv"}
SUBMISSION = "submission.txt"
TENSORBOARD = "tensorboard"
