"""The programs that are measured. `catalog` names them and gives their sizes."""
