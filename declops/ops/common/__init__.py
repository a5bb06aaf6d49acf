"""Planning code that several families of ops share. It imports none of them."""
