"""Problems and their exact operators, compressed on a tree."""
