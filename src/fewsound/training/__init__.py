"""Training loops. Each is seeded, and resumes exactly from its checkpoint."""
