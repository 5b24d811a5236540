"""The baseline: a random forest on MFCC statistics."""
