import os

# Tests count compilations, and must leave the user's cache alone. Those of the cache itself name a scratch folder.
os.environ["TENSORC_CACHE_DIR"] = ""
