STEPS = ["gcloud compute instances list", "aws ec2 describe-instances"]
print("\n".join(STEPS))
