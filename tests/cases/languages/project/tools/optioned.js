const { execSync } = require('child_process');

const profile = '--profile ops';
execSync(`AWS_PAGER="" aws ${profile} ec2 describe-instances`);
