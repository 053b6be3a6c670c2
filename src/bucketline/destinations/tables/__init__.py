"""What tables share: names of columns, the values that fit them, how they widen, and the load of any database."""
