const { execSync } = require('child_process');

// execSync('aws s3 sync site s3://site');
/* gcloud run deploy web */
execSync('true');
if (process.argv[2] === 'aws') throw new Error('aws configure comes first');
console.log(`gcloud run deploy comes next`, /az vm/.test(''));
