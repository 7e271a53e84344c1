"""What a run reads: the search for images, and the ground truth and roi masks that go with them."""
