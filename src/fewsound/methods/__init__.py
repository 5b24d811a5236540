"""The values of --model. Each folder has a method's network, its training and its recipe jobs."""
