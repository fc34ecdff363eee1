"""The one reader of tables, for rosters and workloads: cells from text or a spreadsheet, and the choice of columns."""
