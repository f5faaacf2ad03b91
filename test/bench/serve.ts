import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { freePort } from '../../infra/sandbox/ports.ts';
import { start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';

/** Posts over one kept-alive connection, and throws unless the answer is 200. */
export function poster(ca) {
  const agent = new Agent({ ca, keepAlive: true });
  return async (url, body, headers = {}) => {
    const response = await new Promise((resolve, reject) =>
      request(url, { method: 'POST', agent, headers }, resolve).on('error', reject).end(body),
    );
    const answer = await text(response);
    if (response.statusCode !== 200) throw new Error(`${response.statusCode}: ${answer}`);
    return answer;
  };
}

/** The built bin's `serve` for the sandbox, with the default chores. */
export async function startServe(bench) {
  const { kubeconfig, registry } = await bench.sandbox();
  const state = mkdtempSync(join(bench.folder, 'serve-'));
  const config = join(state, 'config.json');
  writeFileSync(config, JSON.stringify({ registries: { insecure: [registry] } }));
  const listen = `127.0.0.1:${await freePort()}`;
  const flags = ['--kubeconfig', kubeconfig, '--config', config, '--state-dir', state];
  const args = [await bench.bin(), 'serve', '--listen', listen, ...flags];
  const { child, output, done } = start(process.execPath, args);
  process.once('exit', () => child.kill());
  await eventually(() => {
    if (!output.stderr.includes('Serving ')) throw new Error(`serve says: ${output.stderr}`);
  });
  const { secrets, selfSigned: tls } = JSON.parse(readFileSync(join(state, 'state.json'), 'utf8'));

  return {
    url: `https://${listen}`,
    secrets,
    tls,
    state,
    peakMemory: () =>
      /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1] * 1024,
    async stop() {
      child.kill();
      await done;
    },
  };
}
