"""What a column's cells mean: numbers, flags, labels or times. A missing value becomes null."""
