import { $ } from 'bun';

await $`az vm list`;
