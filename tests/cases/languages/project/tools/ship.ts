import { execa } from 'execa';

const name: string = 'web';
await execa('gcloud', ['run', 'deploy', name]);
