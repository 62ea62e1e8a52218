// An environment server in C++, written from environment.proto alone.
//
//   make && build/corridor 50051
//   stepwire check 127.0.0.1:50051
//   stepwire train corridor --at 127.0.0.1:50051
//
// Walk right along a corridor, on a floor that slips one time in five. Each step costs 1.
// It has no TLS and no token, so it listens on loopback only.

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>
#include <mutex>
#include <random>

#include "stepwire/v1/environment.grpc.pb.h"

using namespace stepwire::v1;
using grpc::ServerContext;
using grpc::StatusCode;
using Result = grpc::Status;
using Clock = std::chrono::steady_clock;

constexpr char kName[] = "corridor";
constexpr int kCells = 8, kTimeLimit = 100, kMaxCopies = 100000, kMaxSessions = 64;

// ---- The world ----

void AddBytes(google::protobuf::RepeatedPtrField<Array>* batch, const std::string& bytes) {
  Array* array = batch->Add();
  array->set_type(DATA_TYPE_UINT8);
  array->set_data(bytes);
}

struct Corridors {
  std::string cells;  // one byte for each copy, just as they travel
  std::vector<int> ages;
  std::mt19937_64 random{std::random_device{}()};

  static void Describe(Description* description) {
    description->mutable_observation_space()->mutable_discrete()->set_n(kCells);
    description->mutable_action_space()->mutable_discrete()->set_n(2);
    description->set_discount(1);
    description->set_time_limit(kTimeLimit);
    description->set_max_copies(kMaxCopies);
    description->set_step_seconds(1e-7);
    description->add_reward_levels(-1);
  }

  // Restarts the copies whose byte of `marked` is not 0.
  void Start(const std::string& marked, Outcome* outcome) {
    cells.resize(marked.size());
    ages.resize(marked.size());
    for (size_t copy = 0; copy < marked.size(); ++copy)
      if (marked[copy]) cells[copy] = ages[copy] = 0;
    AddBytes(outcome->mutable_observations(), cells);
  }

  void Move(const std::string& actions, Outcome* outcome) {
    std::string ended, reasons, finals;
    for (uint32_t copy = 0; copy < cells.size(); ++copy) {
      bool right = (actions[copy] == 1) != (random() % 5 == 0);
      cells[copy] = std::max(0, cells[copy] + (right ? 1 : -1));
      char reason = (cells[copy] == kCells - 1) | (++ages[copy] == kTimeLimit) << 1;
      if (!reason) continue;
      for (int shift = 0; shift < 32; shift += 8) ended += char(copy >> shift);
      reasons += reason;
      finals += cells[copy];
      cells[copy] = ages[copy] = 0;
    }
    AddBytes(outcome->mutable_observations(), cells);
    outcome->mutable_rewards()->set_type(DATA_TYPE_UINT8);
    outcome->mutable_rewards()->set_data(std::string(cells.size(), 0));  // all the first level
    if (ended.empty()) return;
    outcome->mutable_endings()->set_copies(ended);
    outcome->mutable_endings()->set_reasons(reasons);
    AddBytes(outcome->mutable_endings()->mutable_observations(), finals);
  }
};

// ---- The contract ----

Result Check(const Choice& choice) {
  if (choice.name() != kName) return {StatusCode::NOT_FOUND, "the only environment is corridor"};
  if (choice.options().entries_size()) return {StatusCode::INVALID_ARGUMENT, "it has no options"};
  return Result::OK;
}

struct State {
  Corridors world;
  size_t copies = 0;
  SessionResponse last;
  int streams = 0;
  std::chrono::duration<double> lease{};
  Clock::time_point detached;

  // Runs the next request. A refusal changes nothing.
  Result Run(const SessionRequest& request, SessionResponse* response) {
    if (request.has_open()) {
      if (copies) return {StatusCode::FAILED_PRECONDITION, "the session is already open"};
      copies = request.open().copies();
      lease = decltype(lease)(std::min(request.open().lease_seconds(), 300.0));
      Corridors::Describe(response->mutable_opened());
    } else if (request.has_reset()) {
      const auto& options = request.reset().options().entries();
      auto mask = options.find("reset_mask");
      auto marked = mask == options.end() ? std::string(copies, 1) : mask->second.array().data();
      if (marked.size() != copies)
        return {StatusCode::INVALID_ARGUMENT, "reset_mask must have a BOOL for each copy"};
      if (request.reset().has_seed()) world.random.seed(request.reset().seed());
      world.Start(marked, response->mutable_outcome());
    } else if (request.has_step()) {
      if (world.cells.empty()) return {StatusCode::FAILED_PRECONDITION, "reset before a step"};
      const auto& batch = request.step().actions();
      if (batch.size() != 1 || batch[0].type() != DATA_TYPE_UINT8 ||
          batch[0].data().size() != copies ||
          batch[0].data().find_first_not_of("\0\1", 0, 2) != std::string::npos)
        return {StatusCode::INVALID_ARGUMENT, "each copy's action must be one UINT8, 0 or 1"};
      world.Move(batch[0].data(), response->mutable_outcome());
    } else if (request.has_close()) {
      response->mutable_closed();
    } else {
      return {StatusCode::INVALID_ARGUMENT, "the request has no command that this server knows"};
    }
    return Result::OK;
  }

  Result Answer(const SessionRequest& request, SessionResponse* response) {
    if (last.has_closed()) return {StatusCode::NOT_FOUND, "the session is closed"};
    if (request.sequence() == last.sequence() + 1) {
      SessionResponse fresh;
      if (Result result = Run(request, &fresh); !result.ok()) return result;
      fresh.set_sequence(request.sequence());
      last = std::move(fresh);
    } else if (request.sequence() != last.sequence()) {
      return {StatusCode::FAILED_PRECONDITION, "the sequence is out of turn"};
    }
    *response = last;
    return Result::OK;
  }
};

class Server final : public EnvironmentService::Service {
  Result ListEnvironments(ServerContext*, const ListEnvironmentsRequest* request,
                          ListEnvironmentsResponse* response) override {
    Choice choice;
    choice.set_name(request->name().empty() ? kName : request->name());
    response->add_environments()->set_name(kName);
    return Check(choice);
  }

  Result DescribeEnvironment(ServerContext*, const DescribeEnvironmentRequest* request,
                             DescribeEnvironmentResponse* response) override {
    Corridors::Describe(response->mutable_description());
    return Check(request->environment());
  }

  Result Session(ServerContext*,
                 grpc::ServerReaderWriter<SessionResponse, SessionRequest>* stream) override {
    SessionRequest request;
    SessionResponse response;
    std::shared_ptr<State> session;
    if (!stream->Read(&request)) return Result::OK;
    Result result = Attach(request, &session);
    if (!result.ok()) return result;
    do {
      std::lock_guard hold(lock_);
      result = session->Answer(request, &response);
    } while (result.ok() && stream->Write(response) && !response.has_closed() &&
             stream->Read(&request));
    std::lock_guard hold(lock_);
    --session->streams;
    session->detached = Clock::now();
    return result;
  }

  Result Attach(const SessionRequest& first, std::shared_ptr<State>* session) {
    std::lock_guard hold(lock_);
    for (auto it = sessions_.begin(); it != sessions_.end();) {
      const State& each = *it->second;
      bool expired = !each.streams && Clock::now() - each.detached >= each.lease;
      it = expired || each.last.has_closed() ? sessions_.erase(it) : std::next(it);
    }
    if (!sessions_.count(first.session_id())) {
      if (!first.has_open()) return {StatusCode::NOT_FOUND, "the session is gone"};
      if (Result result = Check(first.open().environment()); !result.ok()) return result;
      if (first.sequence() != 1) return {StatusCode::FAILED_PRECONDITION, "Open is request 1"};
      if (!first.open().copies()) return {StatusCode::INVALID_ARGUMENT, "ask for some copies"};
      if (first.open().copies() > kMaxCopies || sessions_.size() >= kMaxSessions)
        return {StatusCode::RESOURCE_EXHAUSTED, "too many copies, or too many sessions"};
      sessions_[first.session_id()] = std::make_shared<State>();
    }
    *session = sessions_[first.session_id()];
    ++(*session)->streams;
    return Result::OK;
  }

  std::mutex lock_;
  std::map<std::string, std::shared_ptr<State>> sessions_;
};

int main(int argc, char** argv) {
  grpc::EnableDefaultHealthCheckService(true);
  Server service;
  int port = 0;
  auto server = grpc::ServerBuilder()
                    .AddListeningPort(std::string("127.0.0.1:") + (argc > 1 ? argv[1] : "50051"),
                                      grpc::InsecureServerCredentials(), &port)
                    .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
                    .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 2000)
                    .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 4000)
                    .SetMaxReceiveMessageSize(64 << 20)
                    .RegisterService(&service)
                    .BuildAndStart();
  if (!server) return 1;
  std::cout << "listening on 127.0.0.1:" << port << std::endl;
  server->Wait();
}
