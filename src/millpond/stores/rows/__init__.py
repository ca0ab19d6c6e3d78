"""Operations on rows that several kinds of store share."""
