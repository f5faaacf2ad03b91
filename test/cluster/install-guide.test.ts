import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join, resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';
import { follow } from '../support/guide.ts';
import { runPods } from '../support/pods.ts';

const page = 'docs/guides/install-and-get-paged.md';

test(`${page} can be followed, and ends in a page`, async () => {
  const sandbox = await startSandbox(frugal());
  const tls = selfSignedCertificate(['127.0.0.1']);
  const subjects = [];
  const slack = createServer(tls, async (request, response) => {
    subjects.push((await json(request)).text);
    response.end('ok');
  });
  await once(slack.listen(0, '127.0.0.1'), 'listening');
  const NODE_EXTRA_CA_CERTS = join(sandbox.directory, 'slack.pem');
  writeFileSync(NODE_EXTRA_CA_CERTS, tls.cert);
  const pods = runPods(sandbox, { NODE_EXTRA_CA_CERTS });
  try {
    const SLACK_URL = `https://127.0.0.1:${slack.address().port}/hook`;
    await follow(page, sandbox, { SLACK_URL, CHART: resolve('infra/chart') });
    const [, shown] = /```text\n([^…\n]*)/.exec(readFileSync(page, 'utf8'));
    await eventually(() => expect(subjects.filter((one) => one.startsWith(shown))).not.toEqual([]));
    // The probes of doctor page nobody.
    expect(subjects.filter((one) => one.includes('doctor'))).toEqual([]);
  } finally {
    await pods.stop();
    slack.close();
    await sandbox.stop();
  }
});
