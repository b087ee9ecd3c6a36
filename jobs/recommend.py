"""spark-submit jobs/recommend.py --store S"""

from sparkcf.cli import job

if __name__ == "__main__":
    job("recommend")
