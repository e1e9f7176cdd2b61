"""Tables, read from files as people save them and written back safely."""
