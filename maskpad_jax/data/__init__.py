"""Opening a built dataset, augmenting it, and feeding it to the devices."""
