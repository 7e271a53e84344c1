"""What a run reads: the search for images, and the truth and roi files that go with them."""
