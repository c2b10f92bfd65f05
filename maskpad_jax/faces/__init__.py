"""From a picture to the crop that the network sees, the same in training and prediction."""
