package clustertest

import (
	"fmt"
	"testing"

	"github.com/yonder-hpc/yonder/internal/test/testenv"
)

// startSSH starts sshd on each node, and puts first in PATH an ssh that uses the cluster's throw-away keys alone.
func (c *cluster) startSSH(t *testing.T) {
	t.Helper()
	sshd, ssh := testenv.Program(t, "sshd"), testenv.Program(t, "ssh")
	c.write(t, "ssh", "#!/bin/sh\nexec "+ssh+" -F @DIR@/ssh_config \"$@\"\n")
	c.write(t, "ssh_config", `IdentityFile @DIR@/user_key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile @DIR@/known_hosts
KexAlgorithms curve25519-sha256
`)
	c.write(t, "sshd_config", `HostKey @DIR@/host_key
AuthorizedKeysFile @DIR@/user_key.pub
AuthenticationMethods publickey
StrictModes no
PidFile none
SetEnv HOME=@DIR@ TMPDIR=/run/tmp
`)
	c.head.run(t, `for key in user_key host_key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		echo "* $(cat host_key.pub)" >known_hosts`)
	for _, node := range c.nodes {
		node.serve(t, "sshd", "mkdir /run/sshd; "+sshd+" -D -e -f sshd_config")
		node.await(t, "grep -qs listening "+node.name+"-sshd.log")
	}
}

// startSlurm starts the controller on the head, and slurmd on each node.
func (c *cluster) startSlurm(t *testing.T) {
	t.Helper()
	for _, program := range []string{"munged", "slurmctld", "slurmd", "srun", "sbatch"} {
		testenv.Program(t, program)
	}
	c.write(t, "cgroup.conf", "CgroupPlugin=cgroup/v1\n") // the other needs systemd
	c.write(t, "slurm.conf", fmt.Sprintf(`ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
TmpFS=/run/tmp
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MailProg=/bin/true
NodeName=node[1-3] CPUs=%d
PartitionName=all Nodes=ALL Default=YES
`, ranksPerNode))
	c.head.run(t, "head -c 128 /dev/urandom >munge.key; chmod 400 munge.key")
	for _, h := range append([]*host{c.head}, c.nodes...) {
		h.serve(t, "munged", "munged -F -f --key-file=munge.key --socket=/run/munge.socket --pid-file=/run/munge.pid --seed-file=/run/munge.seed")
		h.await(t, "test -S /run/munge.socket")
	}
	c.head.serve(t, "slurmctld", "mkdir /run/slurm-state; slurmctld -D -i")
	c.head.await(t, "grep -qs 'Running as primary' head-slurmctld.log")
	for _, node := range c.nodes {
		node.serve(t, "slurmd", "mkdir /run/slurm-spool; slurmd -D")
	}
	c.head.await(t, `test "$(sinfo -h -o '%D %t')" = '3 idle'`)
}
