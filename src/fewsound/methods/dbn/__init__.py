"""The DNN of Lim, Kim and Kim, pre-trained as a deep belief network."""
