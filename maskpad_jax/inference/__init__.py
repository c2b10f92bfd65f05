"""Using a trained model: crops to scores, and pictures to decisions."""
