"""spark-submit jobs/predict.py PAIRS --store S"""

from sparkcf.cli import job

if __name__ == "__main__":
    job("predict")
