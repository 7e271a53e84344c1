"""The rules of `mammogram`, on (n, rows, columns) float32 planes and bool masks of films."""
