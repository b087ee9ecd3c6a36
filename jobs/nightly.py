"""spark-submit jobs/nightly.py RATINGS --store S --run-id ID"""

from sparkcf.cli import job

if __name__ == "__main__":
    job("run")
