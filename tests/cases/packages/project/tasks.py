from invoke import task


@task
def test(c):
    """Run it before gcloud run deploy."""
    c.run("pytest")


@task(pre=[test])
def deploy_web(c, region="europe-west1"):
    c.run(f"gcloud run deploy web --region {region}")


@task(
    deploy_web,
)
def release(c):
    print("released")
