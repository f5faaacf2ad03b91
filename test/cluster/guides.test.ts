import { readdirSync } from 'node:fs';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { frugal } from '../support/frugal.ts';
import { follow, stepsOf } from '../support/guide.ts';

// The guides, on a cluster where kubetender is not installed.

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox(frugal());
  for (const image of ['db:16', 'proxy:1.27', 'web:v2', 'web:v3']) await sandbox.pushImage(image);
});
afterAll(() => sandbox?.stop());

const guides = readdirSync('docs/guides')
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/guides/${name}`);

// First and alone, for its totals are those of the whole cluster.
const bill = 'docs/guides/cut-the-storage-bill.md';
test(`${bill} can be followed`, () => follow(bill, sandbox));

// It has a cluster of its own, in install-guide.test.ts.
const install = 'docs/guides/install-and-get-paged.md';

test.concurrent.each(guides.filter((page) => page !== bill && page !== install))(
  '%s can be followed',
  (page) => follow(page, sandbox),
);

test('the README shows only commands and output that a guide has', () => {
  const steps = guides.flatMap(stepsOf);
  for (const { command, shown } of stepsOf('README.md'))
    expect(steps).toContainEqual({ command, shown: expect.arrayContaining(shown) });
});
