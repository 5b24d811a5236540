"""From recordings to a deployed cnn, without the recipes: what the commands and SoundClassifier share."""
