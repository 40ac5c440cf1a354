#!/usr/bin/env node
const { execSync } = require('child_process');

const bucket = 'site';
execSync(`aws s3 sync site s3://${bucket}`, { stdio: 'inherit' });
