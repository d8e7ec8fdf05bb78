import fs from 'fs';
import { expect, test } from 'vitest';
import { scripts } from '../../package.json';
import { runProgram } from '../stack';

const workflows = fs.readdirSync('.github/workflows').map((name) => `.github/workflows/${name}`);

test('actionlint finds no errors in the workflows', async () => {
  expect(await runProgram('actionlint', workflows)).toBe('');
});

test('the workflows run only scripts that exist', () => {
  const text = workflows.map((file) => fs.readFileSync(file, 'utf8')).join('\n');
  const used = [...text.matchAll(/npm run ([\w:]+)/g)].map((match) => match[1]);
  expect(used).toContain('test:doris');
  expect(Object.keys(scripts)).toEqual(expect.arrayContaining(used));
});
