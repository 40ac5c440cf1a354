import os

os.system("""
    set -e
    aws s3 sync site s3://site
""")
