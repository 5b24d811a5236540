"""What the networks read: filterbanks or waveforms, stored as Kaldi archives."""
