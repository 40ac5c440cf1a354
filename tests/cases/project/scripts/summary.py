import arviz as az
print(az.summary(data))
