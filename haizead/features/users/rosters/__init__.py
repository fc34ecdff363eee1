"""Lists of people, as spreadsheets and learning systems save them."""
