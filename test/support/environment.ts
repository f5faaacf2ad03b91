import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';

// No test may reach AWS, or pick up the credentials or the cluster of whoever runs it.
delete process.env.AWS_PROFILE;
delete process.env.AWS_SESSION_TOKEN;
Object.assign(process.env, {
  AWS_ACCESS_KEY_ID: 'testing',
  AWS_SECRET_ACCESS_KEY: 'testing',
  AWS_REGION: 'us-east-1',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_ENDPOINT_URL: 'http://127.0.0.1:1',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  CDK_DISABLE_CLI_TELEMETRY: 'true',
  CDK_NOTICES: 'false',
  KUBECONFIG: '/nonexistent/kubeconfig',
  DOCKER_CONFIG: '/nonexistent/docker',
});

// Node parses these at each start, a fifth of a short command's time. Only the packed tarball's
// tests call a registry.
if (process.env.KUBETENDER_SUITE !== 'package') delete process.env.NODE_EXTRA_CA_CERTS;

// Several control planes run at once. With a thread for each core, they would mostly wake each other.
process.env.GOMAXPROCS ??= '1';
// A control plane lives for a minute, so memory is cheaper than collecting it.
process.env.GOGC ??= '500';
// Under Linux's batch policy, which child processes inherit, a program that wakes does not interrupt
// the one at work. That spares an eighth of the time.
spawnSync('chrt', ['--batch', '--pid', '0', String(process.pid)]);
// Go's runtime naps for 20 µs at a time while a program is at work. On Linux, this lets the timers of
// child processes fire up to 2 ms late, which spares most of those wake-ups.
try {
  writeFileSync('/proc/self/timerslack_ns', '2000000');
} catch {
  // Elsewhere the tests only cost more.
}
