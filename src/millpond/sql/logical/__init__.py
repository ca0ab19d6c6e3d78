"""Analysed queries as relational operators, and the proof that they keep rows with different keys apart."""
