# shellcheck shell=bash
# shellcheck disable=SC2119,SC2120 # tools/stack passes the arguments.
# The verbs of "tools/stack kafka". Each broker has a numbered folder under $STATE, and is also a controller.
# The oldest version has a ZooKeeper instead.

readonly USUAL_JARS=$TOOLCHAIN/jars/broker NEWEST_JARS=$TOOLCHAIN/newest-kafka/broker
readonly OLDEST_JARS=$TOOLCHAIN/oldest-kafka/broker
readonly JAVA_FLAGS=(
  -XX:-UsePerfData -Xlog:disable
  -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info
  -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaServer=info -Dzookeeper.sasl.client=false
  -Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS
)
# A test's broker lives too briefly to repay the optimising compiler.
readonly LIGHT_JVM="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms256m -Xmx1g"
# The benchmark leaves the compiler's threads out of the broker's CPU time, which it could not do for one that had ended.
readonly FAST_JVM="-XX:+UseG1GC -XX:MaxGCPauseMillis=20 -Xms1g -Xmx1g -XX:-UseDynamicNumberOfCompilerThreads"

# The jars of the cluster's version, or those whose tools serve the oldest. Their class archive lies beside the folder.
cluster_jars() { if [[ -f $STATE/newest ]]; then echo "$NEWEST_JARS"; else echo "$USUAL_JARS"; fi; }

# Sets TOOL_JAVA to the command for a program that ends soon.
find_tool_java() {
  TOOL_JAVA=(java -cp "$(cluster_jars)/*" "${JAVA_FLAGS[@]}" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
    "-XX:SharedArchiveFile=$(cluster_jars).jsa")
}

# broker_settings NODE LISTENER CONTROLLER_LISTENER VOTERS BROKER_COUNT
broker_settings() {
  local replicas=$(($5 < 3 ? $5 : 3)) in_sync=$(($5 < 3 ? 1 : 2))
  if [[ -d $STATE/zookeeper ]]; then
    printf '%s\n' "broker.id=$1" "listeners=PLAINTEXT://$2" "zookeeper.connect=$(<"$STATE/zookeeper/address")" \
      zookeeper.session.timeout.ms=30000
  else
    printf '%s\n' process.roles=broker,controller "node.id=$1" "listeners=PLAINTEXT://$2,CONTROLLER://$3" \
      controller.listener.names=CONTROLLER "controller.quorum.voters=$4"
  fi
  cat <<SETTINGS
advertised.listeners=PLAINTEXT://$2
log.dirs=$STATE/$1/data
auto.create.topics.enable=false
default.replication.factor=$replicas
min.insync.replicas=$in_sync
offsets.topic.replication.factor=$replicas
offsets.topic.num.partitions=$5
transaction.state.log.replication.factor=$replicas
transaction.state.log.min.isr=$in_sync
transaction.state.log.num.partitions=$5
share.coordinator.state.topic.replication.factor=$replicas
share.coordinator.state.topic.min.isr=$in_sync
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
num.network.threads=2
num.io.threads=4
log.cleaner.dedupe.buffer.size=16777216
# Tests replay old event times, which the default of 7 days would delete within minutes.
log.retention.ms=-1
SETTINGS
}

# An authority, and the broker's key and certificate for HOST.
create_certificates() (
  mkdir "$STATE/tls" && cd "$STATE/tls" || exit
  local request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
  "${request[@]}" -subj /CN=authority -keyout ca.key -out ca.crt 2>/dev/null
  "${request[@]}" -subj /CN=broker -CA ca.crt -CAkey ca.key -addext "subjectAltName=IP:$1" \
    -addext basicConstraints=CA:FALSE -keyout broker.key -out broker.crt 2>/dev/null
  cat broker.key broker.crt >broker.pem
)

# secured_settings HOST LISTENER CONTROLLER_LISTENER: to follow broker_settings. Whoever is anonymous may do anything.
secured_settings() {
  local name secured='' login=org.apache.kafka.common.security
  create_certificates "$1"
  tr -d - </proc/sys/kernel/random/uuid >"$STATE/plain-password"
  for name in tls mtls sasl sasl_tls; do
    echo "$1:$(free_port)" >"$STATE/address-$name"
    secured+=,${name^^}://$(<"$STATE/address-$name")
  done
  cat <<SETTINGS
listeners=PLAINTEXT://$2,CONTROLLER://$3$secured
advertised.listeners=PLAINTEXT://$2$secured
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MTLS:SSL,SASL:SASL_PLAINTEXT,SASL_TLS:SASL_SSL
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location=$STATE/tls/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location=$STATE/tls/ca.crt
listener.name.mtls.ssl.client.auth=required
listener.name.sasl.sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.scram-sha-256.sasl.jaas.config=$login.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=$login.scram.ScramLoginModule required;
listener.name.sasl_tls.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.sasl_tls.scram-sha-512.sasl.jaas.config=$login.scram.ScramLoginModule required;
listener.name.sasl_tls.plain.sasl.jaas.config=$login.plain.PlainLoginModule required user_plain="$(<"$STATE/plain-password")";
SETTINGS
}

# proxied_settings LISTENER CONTROLLER_LISTENER PROXY_PORT: to follow broker_settings.
proxied_settings() {
  echo "127.0.0.1:$(free_port)" >"$STATE/address-internal"
  cat <<SETTINGS
listeners=PLAINTEXT://$1,CONTROLLER://$2,INTERNAL://$(<"$STATE/address-internal")
advertised.listeners=PLAINTEXT://$1,INTERNAL://127.0.0.1:$3
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
inter.broker.listener.name=INTERNAL
SETTINGS
}

# Sets NODES to the folders of the brokers that "[--node N]" selects.
select_nodes() {
  [[ -f $STATE/address ]] || die "no Kafka in $STATE; start one with 'tools/stack kafka up'"
  case ${1:-}:$# in
    :0) NODES=("$STATE"/[0-9]*) ;;
    --node:2) NODES=("$STATE/$2") ;;
    *) usage ;;
  esac
  [[ -d ${NODES[0]} ]] || die "there is no broker $2; they are numbered from 1"
}

start_zookeeper() {
  local folder=$STATE/zookeeper port flags
  port=$(free_port)
  mkdir "$folder"
  echo "127.0.0.1:$port" >"$folder/address"
  printf '%s\n' "dataDir=$folder/data" clientPortAddress=127.0.0.1 "clientPort=$port" forceSync=no >"$folder/settings"
  read -ra flags <<<"$LIGHT_JVM"
  setsid java -cp "$OLDEST_JARS/*" "${JAVA_FLAGS[@]}" "${flags[@]}" \
    -Dzookeeper.jmx.log4j.disable=true -Dorg.slf4j.simpleLogger.log.org.apache.zookeeper.server.NIOServerCnxnFactory=info \
    org.apache.zookeeper.server.ZooKeeperServerMain "$folder/settings" </dev/null >"$folder/log" 2>&1 &
  record_process "$folder/pid" $!
  await_log_line "$folder/pid" "$folder/log" 'binding to port'
}

launch_broker() {
  local node=$1 flags jars
  jars=$(cluster_jars)
  [[ ! -d $STATE/zookeeper ]] || jars=$OLDEST_JARS
  read -ra flags <"$STATE/jvm"
  [[ ! -f $node/broker.log ]] || cat "$node/broker.log" >>"$node/earlier.log"
  : >"$node/broker.log"
  setsid java -cp "$jars/*" "${JAVA_FLAGS[@]}" "${flags[@]}" kafka.Kafka "$node/server.properties" \
    </dev/null >>"$node/broker.log" 2>&1 &
  record_process "$node/pid" $!
}

# create_brokers COUNT HOST FIRST_PORT SECURED PROXY_PORT SETTING...
create_brokers() {
  local count=$1 host=$2 port=$3 secured=$4 proxy=$5 node listeners=() controllers=() voters=() cluster_id
  shift 5
  find_tool_java
  for ((node = 1; node <= count; node++)); do
    listeners[node]=$host:${port:-$(free_port)}
    controllers[node]=127.0.0.1:$(free_port)
    voters+=("$node@${controllers[node]}")
    port=${port:+$((port + 1))}
  done
  cluster_id=A$(tr -d - </proc/sys/kernel/random/uuid | cut -c1-20)A
  local IFS=,
  for ((node = 1; node <= count; node++)); do
    mkdir "$STATE/$node"
    {
      broker_settings "$node" "${listeners[node]}" "${controllers[node]}" "${voters[*]}" "$count"
      [[ -z $secured ]] || secured_settings "$host" "${listeners[node]}" "${controllers[node]}"
      [[ -z $proxy ]] || proxied_settings "${listeners[node]}" "${controllers[node]}" "$proxy"
      printf '%s\n' "$@"
    } >"$STATE/$node/server.properties"
    [[ -d $STATE/zookeeper ]] || "${TOOL_JAVA[@]}" kafka.tools.StorageTool format --cluster-id "$cluster_id" \
      --config "$STATE/$node/server.properties" >/dev/null
  done
  echo "${listeners[*]}" >"$STATE/address"
}

kafka_up() {
  local count=1 host=${CLUSTER_NODE_IP:-127.0.0.1} port='' secured='' newest='' oldest='' proxy='' node
  local jvm=$LIGHT_JVM settings=()
  while (($# > 0)); do
    [[ $1 == --fast || $1 == --secured || $1 == --newest || $1 == --oldest || $# -ge 2 ]] || usage
    case $1 in
      --fast) jvm=$FAST_JVM ;;
      --secured) secured=yes ;;
      --newest) newest=yes ;;
      --oldest) oldest=yes ;;
      --internal-proxy) proxy=$2 && shift ;;
      --brokers) count=$2 && shift ;;
      --host) host=$2 && shift ;;
      --port) port=$2 && shift ;;
      --set) settings+=("$2") && shift ;;
      *) usage ;;
    esac
    shift
  done
  [[ $count == [1-9] ]] || die "--brokers takes a number from 1 to 9"
  [[ -z $secured || $count == 1 ]] || die "--secured takes one broker"
  [[ -z $proxy || $count$secured == 1 ]] || die "--internal-proxy takes one broker, without --secured"
  [[ -d $USUAL_JARS ]] || die "Kafka is not installed; run tools/setup"
  [[ -z $newest || -d $NEWEST_JARS ]] || die "the newest Kafka is not installed; run tools/setup newest_kafka"
  [[ -z $oldest || -z $newest$secured$proxy ]] || die "--oldest goes without --newest, --secured and --internal-proxy"
  [[ -z $oldest || -d $OLDEST_JARS ]] || die "the oldest Kafka is not installed; run tools/setup oldest_kafka"
  for node in "$STATE"/[0-9]*; do
    ! recorded_process "$node/pid" >/dev/null || die "Kafka is already running in $STATE; use 'down' first, or --dir"
  done
  kafka_down
  create_state
  [[ -z $newest ]] || touch "$STATE/newest"
  [[ -n $oldest ]] || jvm+=" ${ARCHIVE_FLAG:--XX:SharedArchiveFile=$(cluster_jars).jsa}"
  echo "$jvm" >"$STATE/jvm"
  trap end_cluster EXIT
  [[ -z $oldest ]] || start_zookeeper
  create_brokers "$count" "$host" "$port" "$secured" "$proxy" "${settings[@]}"
  kafka_start
  trap - EXIT
  kafka_address
}

kafka_start() {
  local node
  select_nodes "$@"
  for node in "${NODES[@]}"; do recorded_process "$node/pid" >/dev/null || launch_broker "$node"; done
  for node in "${NODES[@]}"; do
    await_log_line "$node/pid" "$node/broker.log" 'Kafka Server started\|KafkaServer id=.* started'
  done
}

kafka_stop() {
  select_nodes "$@"
  end_processes TERM "${NODES[@]/%//pid}"
}

kafka_kill() {
  select_nodes "$@"
  end_processes KILL "${NODES[@]/%//pid}"
}

kafka_restart() {
  kafka_stop "$@"
  kafka_start "$@"
}

kafka_address() {
  select_nodes
  case ${1:-}:$# in
    :0) cat "$STATE/address" ;;
    --listener:2) cat "$STATE/address-$2" 2>/dev/null || die "there is no listener $2; see 'up --secured'" ;;
    *) usage ;;
  esac
}

# run_tool CLASS FLAG... The producer would warn of each retry, which a topic that has just been made often needs.
run_tool() {
  select_nodes
  find_tool_java
  exec "${TOOL_JAVA[@]}" -Dorg.slf4j.simpleLogger.log.org.apache.kafka.clients.producer.internals.Sender=error \
    "org.apache.kafka.tools.$1" --bootstrap-server "$(<"$STATE/address")" "${@:2}"
}

kafka_topics() { run_tool TopicCommand "$@"; }
kafka_reassign() { run_tool reassign.ReassignPartitionsCommand "$@"; }
kafka_produce() { run_tool ConsoleProducer "$@"; }
kafka_consume() { run_tool consumer.ConsoleConsumer "$@"; }

kafka_pid() {
  local node
  select_nodes "$@"
  for node in "${NODES[@]}"; do recorded_process "$node/pid" || die "broker ${node##*/} is not running"; done
}

end_cluster() {
  [[ ! -f $STATE/address ]] || kafka_kill
  end_processes KILL "$STATE/zookeeper/pid"
}

kafka_down() {
  require_own_state
  end_cluster
  rm -rf --one-file-system "$STATE"
}

# For tools/setup: saves the classes that a broker loads, parsed and verified, which halves the cost of a start.
kafka_archive_classes() {
  STATE=$(mktemp -d)
  ARCHIVE_FLAG=-XX:ArchiveClassesAtExit=$STATE/broker.jsa kafka_up "$@"
  kafka_stop
  [[ ! -f $STATE/broker.jsa ]] || mv -f "$STATE/broker.jsa" "$(cluster_jars).jsa"
  kafka_down
}
